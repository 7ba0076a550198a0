package changes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestPruning(t *testing.T) {
	type made struct {
		age   time.Duration
		size  int64
		label string
	}
	const old, large = maxAge + time.Hour, 2 * maxBytes
	for name, c := range map[string]struct {
		history []made
		pruned  int
		said    bool
	}{
		"at the count":                 {make([]made, maxTurns), 0, false},
		"over the count":               {make([]made, maxTurns+recentBatch), recentBatch, true},
		"a little over the count":      {make([]made, maxTurns+recentBatch-1), 0, false},
		"over the count, hours later":  {slices.Repeat([]made{{age: 2 * recent}}, maxTurns+1), 1, false},
		"one label counts once":        {slices.Repeat([]made{{label: "t"}}, maxTurns+2), 0, false},
		"at the size":                  {[]made{{size: 1}, {size: maxBytes - 1}, {size: large}}, 0, false},
		"over the size":                {[]made{{}, {size: 2}, {size: maxBytes - 1}, {size: large}}, 2, true},
		"one large turn among others":  {[]made{{size: 1}, {size: large}, {size: 1}, {size: 1}, {size: 1}}, 0, false},
		"not by the turn that follows": {[]made{{}, {size: large}, {size: large}}, 1, true},
		"a turn goes whole":            {[]made{{size: maxBytes, label: "t"}, {size: 1, label: "t"}, {size: large}, {}}, 2, true},
		"over the age":                 {[]made{{age: old}, {age: maxAge - time.Hour}}, 1, false},
		"the newest ages too":          {[]made{{age: old}}, 1, false},
		"as old as its last part":      {[]made{{age: old, label: "t"}, {label: "t"}}, 0, false},
		"a label that is taken again":  {[]made{{age: old, label: "t"}, {}, {label: "t"}}, 1, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			var all, left []string
			for _, m := range c.history {
				removal := step{before: file{mode: 0o100644, allocated: m.size}}
				turn := &transaction{label: m.label, time: time.Now().Add(-m.age).UnixNano(), steps: []step{removal}}
				next := s.nextRecord(turn, nil)
				next.group = cmp.Or(m.label, next.group)
				all = append(all, next.nameIn(turnsDir))
				plant(t, s, all[len(all)-1], turnV1)
			}
			must(t, s.prune())
			for _, r := range slices.Concat(s.turns()...) {
				left = append(left, r.name)
			}
			if !slices.Equal(left, all[c.pruned:]) {
				t.Errorf("left %q, want %q", left, all[c.pruned:])
			}
			if said := strings.Contains(fmt.Sprint(s.Notes), "(make)"); said != c.said {
				t.Errorf("the notes are %q", s.Notes)
			}
		})
	}
}

func TestHistoryPrunesOnlyWithTheLock(t *testing.T) {
	s := newStore(t)
	const aged = "turns/000000000001-1-3-n1"
	plant(t, s, aged, turnV1)
	peeking, err := Peek(s.state, "/w")
	must(t, err)
	defer peeking.Close()
	for _, store := range []*Store{peeking, s} {
		_, err := store.History()
		if err != nil || s.has(aged) != store.peeking {
			t.Errorf("peeking is %v, and the aged turn is there: %v (%v)", store.peeking, s.has(aged), err)
		}
	}
}

func TestAVersion1TurnIsListed(t *testing.T) {
	s := newStore(t)
	plant(t, s, fmt.Sprintf("turns/000000000001-%d-3-n1", time.Now().Unix()), turnV1)
	history, err := s.History()
	if err != nil || len(history) != 1 || !slices.Equal(history[0].Changes, []Change{{Path: "/w/a", Kind: "deleted"}}) {
		t.Errorf("history: %+v, %v", history, err)
	}
}

func TestWhatWasInterruptedLongAgoCanBeUndone(t *testing.T) {
	s := newStore(t)
	must(t, s.dir.Mkdir(turnsDir), s.dir.Mkdir(pendingDir), s.save(pendingDir, &transaction{keepAs: "turns/000000000001-1-0-n1"}))
	must(t, s.recover())
	if turns := s.turns(); len(turns) != 1 {
		t.Errorf("the history is %v", turns)
	}
}
