"""Small models that call each init function that tracing knows, however it was imported."""

import math

import torch
from timm.layers import lecun_normal_, trunc_normal_tf_
from timm.layers import trunc_normal_ as timms_trunc_normal_
from torch import nn
from torch.nn import init
from torch.nn.init import _no_grad_trunc_normal_, orthogonal_, trunc_normal_

CALLS = {
    "uniform_": lambda t: init.uniform_(t, -0.3, b=0.7),
    "normal_": lambda t: init.normal_(tensor=t, std=0.1, generator=torch.default_generator),
    "constant_": lambda t: init.constant_(t, 0.1),
    "ones_ and zeros_": lambda t: init.zeros_(init.ones_(t)[3:5]),
    "eye_": init.eye_,
    "dirac_": lambda t: init.dirac_(t, groups=2),
    "xavier_uniform_": lambda t: init.xavier_uniform_(t, init.calculate_gain("tanh")),
    "xavier_normal_": lambda t: init.xavier_normal_(t, init.calculate_gain("leaky_relu")),
    "kaiming_uniform_": lambda t: init.kaiming_uniform_(t, a=math.sqrt(5)),
    "kaiming_normal_": lambda t: init.kaiming_normal_(t, mode="FAN_OUT", nonlinearity="selu"),
    "orthogonal_, wide": lambda t: orthogonal_(t, init.calculate_gain("relu")),
    "orthogonal_, tall": orthogonal_,
    "trunc_normal_": lambda t: init.trunc_normal_(t, std=0.02),
    "trunc_normal_, by name": lambda t: trunc_normal_(t, 0.1, 1 / 3, -0.2, 0.9),
    "trunc_normal_, in a tail": lambda t: trunc_normal_(t, a=1.5, b=math.pi),
    "trunc_normal_, then scaled": lambda t: trunc_normal_(t).data.mul_(0.3).sub_(1),
    "trunc_normal_, in f32 and back": lambda t: t.data.copy_(trunc_normal_(t.float(), std=0.5)),
    "trunc_normal_, private": lambda t: _no_grad_trunc_normal_(t, 0.0, 0.5, -1, 1),
    "timm's trunc_normal_": lambda t: timms_trunc_normal_(t, std=0.02),
    "timm's trunc_normal_tf_": lambda t: trunc_normal_tf_(t, 0.5, 0.02, b=1),
    "timm's lecun_normal_": lecun_normal_,
}
SHAPES = {"orthogonal_, tall": (90, 5), "eye_": (30, 40)}


def calling(name, dtype=torch.float32):
    def build():
        weight = nn.Parameter(torch.empty(SHAPES.get(name, (30, 20, 3)), dtype=dtype))
        with torch.no_grad():
            CALLS[name](weight)
        return nn.ParameterDict({"w": weight})

    return build
