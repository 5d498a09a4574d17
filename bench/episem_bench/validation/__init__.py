"""The checks behind `validate`. Each yields a sentence for every fault that it finds."""
