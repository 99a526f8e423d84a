"""What every layer is built with."""
