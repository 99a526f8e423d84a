"""The intermediate representation (IR): models, parameters, ops, and the graph builders."""
