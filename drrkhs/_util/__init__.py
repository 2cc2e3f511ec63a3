"""What every layer stands on: pytrees, array arithmetic and argument checks."""
