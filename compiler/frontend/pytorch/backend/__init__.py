"""What the `torch.compile` backend does with the graphs that AOTAutograd hands it."""
