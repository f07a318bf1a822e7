package sessions

import "maps"

// The labels of a sample: a branch on which an agent ran on from a step, to measure how often it passes from there.
const (
	// SampleOf is the name of the session that was sampled, and SampleFrom the ID of the step.
	SampleOf   = "sample_of"
	SampleFrom = "sample_from"
	// SampleExperiment is the same for all samples with the same agent and check.
	SampleExperiment = "sample_experiment"
)

// IsSample reports whether the session is a sample. Lists leave those out unless they are asked for.
func (d Details) IsSample() bool { return d.Labels[SampleExperiment] != "" }

// InheritedLabels returns the labels that a branch starts with. A branch of a sample is no sample.
func (d Details) InheritedLabels() map[string]string {
	labels := maps.Clone(d.Labels)
	for _, label := range []string{SampleOf, SampleFrom, SampleExperiment} {
		delete(labels, label)
	}
	return labels
}
