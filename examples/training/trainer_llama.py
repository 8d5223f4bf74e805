"""A Transformers Llama under its Trainer. The digest and the loss are the same on any mesh:

torchrun --standalone --nproc-per-node 2 examples/training/trainer_llama.py
"""

import os
import tempfile

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

import sameseed

config = LlamaConfig(
    vocab_size=251,
    hidden_size=64,
    intermediate_size=176,
    num_hidden_layers=2,
    num_attention_heads=4,
)
rows = [{"input_ids": row, "labels": row} for row in torch.arange(64).view(4, 16)]

with tempfile.TemporaryDirectory() as folder:
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=len(rows) // int(os.environ["WORLD_SIZE"]),
        max_steps=1,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
    )
    model = sameseed.torch.defer(lambda: LlamaForCausalLM(config))
    sameseed.torch.init_(model, seed=42, device=arguments.device)
    trainer = Trainer(model, arguments, train_dataset=rows)
    digest = sameseed.torch.check(trainer.model, seed=42)
    trainer.train()
    loss = trainer.state.log_history[0]["loss"]

    # The same model, started as Trainer starts it, fits the manifest.
    stock = Trainer(args=arguments, model_init=lambda: LlamaForCausalLM(config)).model
    verdict = sameseed.torch.audit(stock, sameseed.torch.manifest_of(model))

if trainer.is_world_process_zero():
    print(f"digest {digest}\nloss {loss:.5f}\n{verdict}")
