"""Training objectives: base scores, gradients, hessians and leaf refitting."""
