package jsonview

// Blame is a file with the step behind each of its lines.
type Blame struct {
	Path  string      `json:"path"`
	Lines []BlameLine `json:"lines"`
	// Steps has each step that a line names, the earliest first.
	Steps []Summary `json:"steps"`
	// Notice is there if the file may since have changed unseen.
	Notice string `json:"notice,omitempty"`
}

// BlameLine is one line of a file, without its ending.
type BlameLine struct {
	Line int `json:"line"`
	// Step is null if no recorded step wrote the line.
	Step       *int   `json:"step"`
	Text       string `json:"text"`
	TextBase64 []byte `json:"text_base64,omitempty"`
	// From is the name that the file had then, if it was another.
	From string `json:"from,omitempty"`
	// PID and Program are those of the last process to write the file in that step, if it is known.
	PID     int    `json:"pid,omitempty"`
	Program string `json:"program,omitempty"`
}

// History is the steps that touched a file or a directory, the earliest first.
type History struct {
	// Ref is the last step that was looked at, as NAME@N.
	Ref   string  `json:"ref"`
	Path  string  `json:"path"`
	Steps []Touch `json:"steps"`
	// UnknownSteps counts a transcript's steps that may have changed the path unseen, and Mentions has those of them that name it.
	UnknownSteps int       `json:"unknown_steps,omitempty"`
	Mentions     []Summary `json:"mentions,omitempty"`
}

// Touch is a step, with the part of its trace that concerns one path.
type Touch struct {
	Summary
	Trace Trace `json:"trace"`
}
