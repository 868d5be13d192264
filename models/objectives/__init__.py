"""What an encoder is pretrained to do. Each objective extends `Pretraining` with a loss."""
