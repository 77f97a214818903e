"""Generated cases, tolerances, conformance, the gradient check and receipts."""
