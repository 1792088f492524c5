"""What clients, activities and workers all need of Temporal."""
