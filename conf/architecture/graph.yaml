_target_: bmjax.experiments.components.architectures.graph
edges: ???
hidden: null
scale: 0.1
