"""What the page says of runs, suites, sweeps and grids."""
