# The default recipe, with one more loss: mmpose-sfda adapt ... --recipe examples/symmetry_recipe.py
custom_imports = dict(imports=["symmetry_loss"])
model = dict(losses=dict(symmetry=dict(type="SymmetryLoss", limb=(7, 9))))
