"""The front end of the PRISM language, and of its properties.

parser, property_parser    text to `syntax`, whose expressions are those of `compiler.ir`
scope, program             names and types: guarded commands of `terms`, with constants folded
assembler, command_tables  terms and guards to the bytecode of `machine`
exploration, successors    breadth-first search over the packed states of `states`
state_space                the explored states, as the arrays of a model
selection, properties      properties to the queries that `analysis` answers
loader                     the driver
"""
