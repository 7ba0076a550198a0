package proxy

import (
	"cmp"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/audit"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
	"github.com/cordon/cordon/internal/report"
)

// MaxDenials is how many distinct denials are kept. One more entry, whose
// Target is "*", counts the rest.
const MaxDenials = 256

// Kind is what was refused.
type Kind string

// The kinds of denial.
const (
	Resolve Kind = "resolve"
	Connect Kind = "connect"
	Request Kind = "request"
)

// Denial is one refusal, however often it recurred. Its text is safe to print.
type Denial struct {
	Kind Kind
	// Target is NAME for Resolve, HOST:PORT for Connect and METHOD HOST[:PORT]/PATH for Request, or "*" for a bound.
	Target string
	// Count is of queries or connections; one getaddrinfo makes up to four queries.
	Count int
	// Rule is the reason, with the deciding rule and its origin if there is one.
	Rule string
	Fix  policy.Fix
	// Advice is a fix in words, for a failure that no flag mends.
	Advice string
}

// Remedy returns the fix, in flags or in words.
func (d Denial) Remedy() string { return cmp.Or(d.Fix.String(), d.Advice) }

// Denials returns the refusals so far, oldest first.
func (s *Server) Denials() []Denial { return s.denials.list() }

// Failures returns the connections that were allowed but could not be made, with
// the cause in Rule: no such name, no route, the upstream proxy said no. The
// command sees only a reset, so this is the user's one way to learn why.
func (s *Server) Failures() []Denial { return s.failures.list() }

// Activity is what the proxy did during some time.
type Activity struct {
	Denials, Failures []Denial
	Connections       []report.Connection
}

// Record begins a count of its own, with bounds of its own. The function returned ends it.
func (s *Server) Record() (end func() Activity) {
	denials, failures, connections := s.denials.branch(), s.failures.branch(), s.traffic.branch()
	return func() Activity {
		if l := s.interception.link; l != nil {
			l.flush()
		}
		return Activity{denials(), failures(), connections()}
	}
}

func (j *denialLog) branch() (end func() []Denial) {
	own := new(denialLog)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.branches = append(j.branches, own)
	return func() []Denial {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.branches = slices.DeleteFunc(j.branches, func(other *denialLog) bool { return other == own })
		return own.list()
	}
}

type denialLog struct {
	// log gets each occurrence, with that outcome. A branch has none.
	log     *audit.Log
	outcome audit.Outcome

	branches []*denialLog
	mu       sync.Mutex
	entries  []Denial
	// indexes is keyed by an entry with no Count.
	indexes map[Denial]int
}

func (j *denialLog) add(kind Kind, target string, verdict policy.Verdict) {
	j.addAdvised(kind, target, verdict, "")
}

func (j *denialLog) addAdvised(kind Kind, target string, verdict policy.Verdict, advice string) {
	entry := Denial{Kind: kind, Target: target, Rule: fault.Printable(verdict.String()), Fix: verdict.Fix}
	entry.Advice = fault.Printable(advice)
	_ = j.log.Add(audit.Entry{Kind: string(kind), Target: target, Outcome: j.outcome, Rule: verdict.String()})
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, branch := range j.branches {
		branch.addAdvised(kind, target, verdict, advice)
	}
	if _, known := j.indexes[entry]; !known && len(j.entries) >= MaxDenials {
		entry = Denial{Kind: Connect, Target: "*", Rule: "more than can be listed"}
	}
	index, known := j.indexes[entry]
	if !known {
		if j.indexes == nil {
			j.indexes = map[Denial]int{}
		}
		index = len(j.entries)
		j.entries, j.indexes[entry] = append(j.entries, entry), index
	}
	j.entries[index].Count++
}

func (j *denialLog) list() []Denial {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}
