apiVersion: v2
name: sameseed
description: Serves neural-network initial weights with the same bits everywhere
version: 1.2.0
appVersion: 1.2.0
kubeVersion: ">=1.27.0-0"
