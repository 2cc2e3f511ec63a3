"""Other people's interfaces: files, scikit-learn and matplotlib."""
