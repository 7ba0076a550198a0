package fault

// Lines returns an error and its fix as cordon prints them. Both may hold names that a command chose.
func Lines(err error) string {
	text := "cordon: " + Printable(err.Error()) + "\n"
	if fix := Fix(err); fix != "" {
		text += "cordon: fix: " + Printable(fix) + "\n"
	}
	return text
}
