// Package policy is the source of cordon's built-in seccomp filters: what they
// refuse, and why. It is data, trusts no input, and runs only in cordon-seccomp
// and in tests. After a change, run go generate ./seccomp.
package policy

import (
	"slices"

	"golang.org/x/sys/unix"
)

// LastKnown is the number of removexattrat, the last system call that the table
// was reviewed against. New calls have one number on every ABI, and later ones
// answer ENOSYS. The next, open_tree_attr, needs a rule before this is raised.
const LastKnown = 466

// Rule refuses some system calls. A call that no rule refuses is allowed.
type Rule struct {
	Calls   []string   // libseccomp's names; an ABI need not have them all
	When    Condition  // the zero value is always true
	Errno   unix.Errno // zero fakes a success
	Nesting bool       // an inner sandbox needs these calls, so "nested" drops the rule
	Why     string
}

// Condition tests one argument of a call.
type Condition struct {
	Arg    uint
	Match  Match
	Values []Constant
}

// Match is a way to compare an argument with a Condition's values.
type Match int

// The kernel ignores the high half of these arguments, so OneOf and AnyBit do
// too: otherwise setting a bit there would evade the rule.
const (
	Always Match = iota
	OneOf        // the low 32 bits equal a value
	AnyBit       // the low 32 bits include a value's bit
	NoneOf       // the whole argument equals no value
)

// Constant is a number that is the same on every ABI, with its name in C.
type Constant struct {
	Name  string
	Value uint32
}

// Filter is a built-in filter's source.
type Filter struct {
	Name  string
	Rules []Rule
}

// Filters returns the built-in filters, the strictest first.
func Filters() []Filter {
	nested := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Nesting })
	return []Filter{{"default", rules}, {"nested", nested}}
}
