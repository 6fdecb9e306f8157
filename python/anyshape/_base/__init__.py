"""What every layer needs: errors, settings, annotations and the names of dimensions."""
