package breakpoint

// Armed reports whether a session is paused or has a condition, so that one of its calls could be held.
func (t *Table) Armed(sessionID string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	set, err := t.breakpointsOf(sessionID)
	return err != nil || set.Pause != nil || len(set.Conditions) > 0 // Hold reports the error
}
