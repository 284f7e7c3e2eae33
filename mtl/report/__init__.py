"""report.html: one page without scripts or outside files, for a run or a comparison."""
