"""Measures what AGORA saves on a real Airflow and a real Spark cluster, over ten nights."""
