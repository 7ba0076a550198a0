package report

import (
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/profiles"
)

// Kind is what was refused.
type Kind string

// The kinds of denial.
const (
	Read    Kind = "read"
	Write   Kind = "write"
	Socket  Kind = "socket"
	Resolve Kind = "resolve"
	Connect Kind = "connect"
	Request Kind = "request"
	Syscall Kind = "syscall"
	Limit   Kind = "limit"
	// Env is a dropped variable, Publish a port that the host cannot reach, and Daemon a process that was killed at the end.
	Env     Kind = "env"
	Publish Kind = "publish"
	Daemon  Kind = "daemon"
)

// Unnamed is the target that stands for several, or for one that could not be seen.
const Unnamed = "*"

// maxPerKind is how many targets of each kind are listed, so that a flood of
// one kind does not bury another.
const maxPerKind = 100

// Denial is one refusal, however often it recurred. Its text is safe to print.
type Denial struct {
	Kind   Kind   `json:"kind"`
	Target string `json:"target"`
	Count  int    `json:"count"`
	Rule   string `json:"rule"`
	// Fix holds the flags that lift the refusal, quoted for a shell. It is empty
	// where no flag would, and for a credential.
	Fix string `json:"fix"`
	// First is a shell line to run on the host before that, if Fix names a path that is not there yet.
	First string `json:"first,omitempty"`

	flags []profiles.Flag
}

// Explain returns the denial as a message for people.
func (d Denial) Explain() error {
	times := ""
	if d.Count > 1 {
		times = fmt.Sprintf(" (%d times)", d.Count)
	}
	return fault.New(fmt.Sprintf("denied %s %s%s: %s", d.Kind, d.Target, times, d.Rule), Advice(d.First, d.Fix))
}

// Advice puts a Denial's First and Fix in one line, for people.
func Advice(first, fix string) string {
	if first == "" {
		return fix
	}
	return "create it on the host (" + first + "), then add " + fix
}

// Journal collects denials, in bounded memory. The zero value is ready.
type Journal struct {
	denials []Denial
	indexes map[subject]int
	listed  map[Kind]int
}

type subject struct {
	kind   Kind
	target string
}

// Add counts a refusal. The first rule and fix for a target stand.
func (j *Journal) Add(kind Kind, unsafeTarget string, count int, rule string, fix ...profiles.Flag) {
	key := subject{kind, unsafeTarget}
	if !j.Has(kind, unsafeTarget) && j.listed[kind] >= maxPerKind {
		key.target, rule, fix = Unnamed, "more than can be listed", nil
	}
	if !j.Has(kind, key.target) {
		if j.indexes == nil {
			j.indexes, j.listed = map[subject]int{}, map[Kind]int{}
		}
		j.indexes[key] = len(j.denials)
		j.listed[kind]++
		j.denials = append(j.denials,
			Denial{Kind: kind, Target: fault.Printable(key.target), Rule: fault.Printable(rule), Fix: profiles.Fix(fix).String(), flags: fix})
	}
	j.denials[j.indexes[key]].Count += count
}

// SetFirst completes the fix of a target that is listed.
func (j *Journal) SetFirst(kind Kind, unsafeTarget, first string) {
	if i, known := j.indexes[subject{kind, unsafeTarget}]; known {
		j.denials[i].First = first
	}
}

// HasPathWithin reports whether a path, or one below it, is listed.
func (j *Journal) HasPathWithin(unsafePath string) bool {
	for s := range j.indexes {
		if fsat.Within(s.target, unsafePath) {
			return true
		}
	}
	return false
}

// WouldList reports whether Add would make a new entry for a target, and so keep its fix.
func (j *Journal) WouldList(kind Kind, unsafeTarget string) bool {
	return !j.Has(kind, unsafeTarget) && j.listed[kind] < maxPerKind
}

// HasFix reports whether a flag would lift any of the denials.
func (j *Journal) HasFix() bool {
	return slices.ContainsFunc(j.denials, func(d Denial) bool { return d.Count > 0 && d.Fix != "" })
}

// Has reports whether a target is listed.
func (j *Journal) Has(kind Kind, unsafeTarget string) bool {
	_, known := j.indexes[subject{kind, unsafeTarget}]
	return known
}

// Withdraw takes back the refusals of a target that turned out to be within reach.
func (j *Journal) Withdraw(kind Kind, unsafeTarget string) {
	if i, known := j.indexes[subject{kind, unsafeTarget}]; known {
		j.denials[i].Count = 0
	}
}

// Denials returns what was refused, oldest first.
func (j *Journal) Denials() []Denial {
	return slices.DeleteFunc(slices.Clone(j.denials), func(d Denial) bool { return d.Count == 0 })
}

// NetworkFix returns the flags of a network verdict's fix.
func NetworkFix(fix policy.Fix) (flags profiles.Fix) {
	for name, value := range fix.Flags() {
		flags = append(flags, profiles.Flag{Name: name, Value: value})
	}
	return flags
}
