"""Engines that PyTorch trains. `training`, `attention` and `sparse_products` import it, so they are imported on use."""
