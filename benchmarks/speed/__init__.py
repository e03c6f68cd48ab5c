"""The speed benchmarks of docs/performance.md. benchmarks/run.sh runs them."""
