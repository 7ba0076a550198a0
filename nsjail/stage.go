package nsjail

// Staging says what becomes of the command's changes to the writable roots.
type Staging int

// The ways to stage.
const (
	// Direct lets the command change the host's files.
	Direct Staging = iota
	// Stage holds the changes for review.
	Stage
	// Undoable applies them when the command ends, and keeps what they replace.
	Undoable
	// StageAndDiscard throws them away.
	StageAndDiscard
)
