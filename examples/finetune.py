"""Fine-tunes a Hugging Face model with LoRA in 1 GiB. usage: finetune.py MODEL DATA OUT"""

import sys

import trainrt

model, data, out = sys.argv[1:]
result = trainrt.Job(model=model, data=data, lora=16, budget="1GiB", out=out).train()
print(f"{result.steps} steps end at the loss {result.loss:.4f}; the adapter is in {result.out}")
print("state_hash", result.state_hash)
