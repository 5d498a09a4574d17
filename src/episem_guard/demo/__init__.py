"""The payment example that `episem-guard demo` runs."""
