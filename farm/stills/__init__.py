"""Still images by any method: `farm.quantize`, and batches of files."""
