"""What every other package uses: errors, text, progress, threads and child processes."""
