"""From the containers that users hold to encoded rows. It knows nothing of fitting."""
