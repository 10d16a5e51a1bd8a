"""What the HTML pages share. Each is one file that loads nothing else."""
