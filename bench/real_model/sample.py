"""Prints the sample: task 1 of the two families of each domain with the fewest critical facts."""

from episem_bench.tasks.catalogue import DOMAINS, pairs

for domain in DOMAINS:
    firsts = [pair for pair in pairs(domain) if pair.id.endswith(".1")]
    for pair in sorted(firsts, key=lambda pair: (len(pair.task.critical), pair.id))[:2]:
        print(pair.id)
