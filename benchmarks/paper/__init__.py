"""The experiments of the AGORA paper's section 5, on our code and public data. Every result is simulated."""
