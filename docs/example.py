from semifunc import datasets, sflm

results = sflm("fat ~ f(absorbance) + s(water, protein)", data=datasets.load_tecator())
print(results.summary())
results.plot_components().savefig("tecator.png", dpi=150)
