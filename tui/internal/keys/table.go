package keys

const (
	sessions   = "Sessions"
	taskTable  = "Table of tasks"
	time       = "Moving in time"
	travel     = "Time travel"
	cause      = "Finding the cause"
	stepping   = "Breakpoints"
	files      = "Files"
	comparison = "Comparison"
	text       = "Text"
	moving     = "Moving around"
	general    = "General"
	prompts    = "In a prompt"
)

// The session list.
var (
	Open       = bind(sessions, "enter", "open", "Open the session's timeline")
	NewSession = bind(sessions, "n", "new", "Create a session")
	Filter     = bind(sessions, "/", "filter", "Filter by name, task, label, backend or outcome (pass, fail, ungraded)")
	Tasks      = bind(sessions, "T", "tasks", "Open the table of tasks against groups")
	Verdict    = bind(sessions, "v", "", "Give the session a verdict: pass or fail")
	Stop       = bind(sessions, "S", "", "Stop the session's machine; the next step resumes it")
	Delete     = bind(sessions, "D", "delete", "Delete the session, after asking")
)

// The table of tasks against groups.
var (
	CompareTask  = bind(taskTable, "enter", "compare", "Set the task's runs side by side: a failure and a pass, if it has both")
	NextClass    = bind(taskTable, "f", "outcome", "Show the tasks of each outcome in turn")
	FilterTasks  = bind(taskTable, "/", "filter", "Filter by task, by LABEL=VALUE, or by pass, fail, mixed, unknown or differ")
	GroupBy      = bind(taskTable, "b", "group by", "Choose the label that names the groups")
	PairBy       = bind(taskTable, "p", "pair by", "Choose the label that names the tasks")
	FailureTasks = bind(taskTable, "enter", "show tasks", "Show the tasks that failed in the selected way")
)

// The cursor in time, which moves from every pane of the timeline.
var (
	StepBack        = bind(time, "[", "step", "Previous step")
	StepForward     = bind(time, "]", "step", "Next step")
	NextFailure     = bind(time, "f", "failure", "Next failed step")
	PreviousFailure = bind(time, "F", "failure", "Previous failed step")
	PreviousMessage = bind(time, ",", "turn", "Previous message from the user")
	NextMessage     = bind(time, ".", "turn", "Next message from the user")
	PreviousChange  = bind(time, "{", "", "Previous step that changed files")
	NextChange      = bind(time, "}", "", "Next step that changed files")
	NextTag         = bind(time, "t", "", "Next step with a tag or a note")
	PreviousTag     = bind(time, "T", "", "Previous step with a tag or a note")
	Processes       = bind(time, "O", "", "Unfold or fold the tree of each step's processes")
	Watch           = bind(time, "w", "watch", "Watch a path: the selected one, or one that you type")
	PreviousWatched = bind(time, "<", "watched", "Previous change to the watched path")
	NextWatched     = bind(time, ">", "watched", "Next change to the watched path")
	GoTo            = bind(time, ":", "", "Go to a step number, a tag or any ref")
	Follow          = bind(time, "L", "", "Follow the session live, or stop following")
	EnterRow        = bind(time, "enter", "", "Go into the step, or switch to the selected branch")
	Tag             = bind(time, "m", "", "Tag the step")
	Note            = bind(time, "a", "note", "Add a note to the step")
)

// What can be done with the selected step, on any screen.
var (
	Restore  = bind(travel, "r", "restore", "Restore the session to this step; later steps are kept")
	Branch   = bind(travel, "b", "branch", "Branch from this step")
	Run      = bind(travel, "x !", "run", "Run code here, on a new branch unless this is the head")
	Retry    = bind(travel, "ctrl+r", "", "Retry: run the agent again from this step, on a branch, with a new prompt")
	Amend    = bind(travel, "E", "", "Edit this step's command and run it on a branch")
	Attach   = bind(travel, "i", "agent", "Attach to the agent as it was at this step, on a new branch unless this is the head")
	Shell    = bind(travel, "s", "shell", "Open a recorded terminal in this step's machine")
	Mark     = bind(travel, "space", "mark", "Mark as A or B of a comparison")
	Compare  = bind(travel, "c", "compare", "Compare the marks, or a branch with its parent")
	Apply    = bind(travel, "U", "apply", "Apply: show what this step would bring into your own folder")
	ApplyNow = bind(travel, "a", "apply", "On that screen, apply it, after asking")
	CopyRef  = bind(travel, "Y", "", "Copy the step's ref")
	Report   = bind(travel, "W", "report", "Write a report on the session, the marked steps or the comparison")
)

// InterruptStep acts on the selected step's session.
var InterruptStep = bind(travel, "X", "interrupt", "Interrupt the step that the session is running, whoever started it")

// Why, bisect, probe, blame, search and rerun, and the lists of what they find.
var (
	Why       = bind(cause, "Q", "", "Why: let the agent try again from several steps, to find the one that doomed it")
	Bisect    = bind(cause, "B", "bisect", "Bisect: find the first step at which a command fails")
	Probe     = bind(cause, "P", "", "Probe: show where a command passes and fails")
	Blame     = bind(cause, "A", "", "Blame: show the step that wrote each line of the file")
	SearchAll = bind(cause, "ctrl+s \\", "", "Search all sessions")
	Rerun     = bind(cause, "R", "rerun", "Rerun the session, as it was or with this step skipped or edited")
	OpenStep  = bind(cause, "enter", "timeline", "Open the timeline at the step that was found")
)

// Stepping through a live agent. The first two open the screen that has the rest.
var (
	Pause           = bind(stepping, "H", "pause", "Hold the agent's next call")
	Breakpoints     = bind(stepping, "V", "breakpoints", "Show the session's held call and its conditions")
	RunHeld         = bind(stepping, "s enter", "step", "Run the held call, and hold the next")
	TryHeld         = bind(stepping, "t", "try", "Try the held call on a throwaway fork")
	EditHeld        = bind(stepping, "e", "edit", "Edit the held call, then run it or try it")
	RejectHeld      = bind(stepping, "r", "reject", "Reject the held call, with a message to the agent")
	Continue        = bind(stepping, "c", "continue", "Let the agent run on")
	AddCondition    = bind(stepping, "a", "add condition", "Pause on a command, a failed step or a changed path")
	DeleteCondition = bind(stepping, "D", "delete", "Delete a condition")
)

// File lists and what they show.
var (
	OpenFile    = bind(files, "enter", "", "Go into the file, or open the directory")
	Browse      = bind(files, "d", "browse", "Switch between the step's changes and all files at that step")
	Preview     = bind(files, "p", "preview", "Switch between the diff, a preview and the plain text")
	SideBySide  = bind(files, "u", "", "Switch between unified and side-by-side diffs")
	LessContext = bind(files, "(", "", "Less context around changes")
	MoreContext = bind(files, ")", "", "More context around changes")
)

// The comparison screen.
var (
	NextDifference     = bind(comparison, "n", "difference", "Next difference")
	PreviousDifference = bind(comparison, "N", "difference", "Previous difference")
	FirstDifference    = bind(comparison, "0", "", "Back to the difference that matters most")
	Accumulate         = bind(comparison, "t", "step/total", "Switch between these steps' changes and the accumulated state")
	Swap               = bind(comparison, "x", "swap", "Swap A and B")
	BranchBefore       = bind(comparison, "b", "branch before", "Branch A from just before the selected row")
	Strict             = bind(comparison, "S", "", "Count noise too: times, PIDs, temporary names and caches")
	OpenA              = bind(comparison, "A", "", "Open A's timeline at this row")
	OpenB              = bind(comparison, "B", "", "Open B's timeline at this row")
)

// Whatever the focused pane shows.
var (
	Search        = bind(text, "/", "search", "Search the pane; in the timeline, commands, output and paths")
	NextMatch     = bind(text, "n", "match", "Next match")
	PreviousMatch = bind(text, "N", "match", "Previous match")
	Wrap          = bind(text, "z", "", "Wrap long lines, or stop wrapping")
	Copy          = bind(text, "y", "", "Copy the name, command, path, output, diff or contents")
	Pager         = bind(text, "o", "", "Open in $PAGER")
	Editor        = bind(text, "e", "", "Edit in $VISUAL or $EDITOR; a saved file can be recorded as a step")
)

// Lists, text and panes.
var (
	Up         = bind(moving, "up k", "", "Up")
	Down       = bind(moving, "down j", "", "Down")
	Left       = bind(moving, "left h", "", "Fold a turn or a branch, go up a directory, or scroll left")
	Right      = bind(moving, "right l", "", "Unfold, enter a directory, or scroll right")
	HalfUp     = bind(moving, "ctrl+u", "", "Half a page up")
	HalfDown   = bind(moving, "ctrl+d", "", "Half a page down")
	PageUp     = bind(moving, "pgup ctrl+b", "", "A page up")
	PageDown   = bind(moving, "pgdown ctrl+f", "", "A page down")
	Top        = bind(moving, "g home", "", "To the top")
	Bottom     = bind(moving, "G end", "", "To the bottom")
	DetailUp   = bind(moving, "K", "", "Scroll up the pane that the list drives")
	DetailDown = bind(moving, "J", "", "Scroll down the pane that the list drives")
	NextPane   = bind(moving, "tab", "", "Next pane")
	PrevPane   = bind(moving, "shift+tab", "", "Previous pane")
	PaneNumber = bind(moving, "1 2 3 4 5 6", "", "Go to a pane by its number")
	Zoom       = bind(moving, "+", "", "Zoom: enlarge the pane, or shrink it again")
)

// Keys that work everywhere.
var (
	Back      = bind(general, "esc", "", "Clear the search, or go back")
	Mouse     = bind(general, "M", "", "Release the mouse for selecting text, or take it back")
	Interrupt = bind(general, "ctrl+c", "", "Cancel what is running; quit if nothing is")
	Suspend   = bind(general, "ctrl+z", "", "Suspend Stepwind")
	Palette   = bind(general, "ctrl+p", "find action", "Find any action by its name")
	Help      = bind(general, "?", "help", "List the keys that apply here")
	Quit      = bind(general, "q", "quit", "Quit")
)

// Prompts and questions.
var (
	Accept    = bind(prompts, "enter", "ok", "Accept")
	NewLine   = bind(prompts, "ctrl+j alt+enter shift+enter", "new line", "Start a new line of code")
	Language  = bind(prompts, "tab", "language", "Switch between sh, python and node")
	Earlier   = bind(prompts, "up", "", "Earlier code that you ran")
	Later     = bind(prompts, "down", "", "Later code that you ran")
	EditInput = bind(prompts, "ctrl+o", "editor", "Edit the code in $VISUAL or $EDITOR")
	TryInput  = bind(prompts, "ctrl+t", "try on a fork", "Try the edited call on a throwaway fork")
	Cancel    = bind(prompts, "esc ctrl+c", "cancel", "Cancel")
)

// Footer lists the bindings that the footer offers, the most useful first.
var Footer = []*Binding{
	ApplyNow, InterruptStep, Breakpoints, RunHeld, TryHeld, EditHeld, RejectHeld, Continue, Pause, AddCondition, DeleteCondition,
	CompareTask, FailureTasks, NextClass, FilterTasks, GroupBy, PairBy,
	Open, OpenStep, NextMatch, PreviousMatch, NextDifference, PreviousDifference, StepBack, StepForward, PreviousWatched, NextWatched, NextFailure, PreviousFailure,
	Preview, Accumulate, Swap, BranchBefore, NewSession, Restore, Branch, Run, Attach, Shell, Search, Note, Report, PreviousMessage, NextMessage,
	Compare, Watch, Mark, Filter, Tasks, Delete,
	Browse, Bisect, Rerun, Apply, Palette,
}
