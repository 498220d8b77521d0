"""What the page shows below the findings: each task's rows, their histograms, and how rows are related across tasks."""
