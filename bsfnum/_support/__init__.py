"""What every layer needs: array aliases, checks of users' input, and free memory."""
