"""The measurements. Each checks that the work was done, and records figures for the table."""
