"""What the networks of every method share: optimisers, the loss, precision, LoRA and int8."""
