package changes

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestPruning(t *testing.T) {
	type made struct {
		age   time.Duration
		size  int64
		label string
	}
	const old = MaxAge + time.Hour
	for name, c := range map[string]struct {
		history []made
		pruned  int
	}{
		"at the count":                {make([]made, MaxTurns), 0},
		"over the count":              {make([]made, MaxTurns+2), 2},
		"one label counts once":       {slices.Repeat([]made{{label: "t"}}, MaxTurns+2), 0},
		"at the size":                 {[]made{{size: 1}, {size: MaxBytes - 1}}, 0},
		"over the size":               {[]made{{}, {size: 2}, {size: MaxBytes - 1}}, 2},
		"the newest of any size":      {[]made{{}, {size: 2 * MaxBytes}}, 1},
		"a turn goes whole":           {[]made{{size: MaxBytes, label: "t"}, {label: "t"}, {size: 1}}, 2},
		"over the age":                {[]made{{age: old}, {age: MaxAge - time.Hour}}, 1},
		"the newest ages too":         {[]made{{age: old}}, 1},
		"as old as its last part":     {[]made{{age: old, label: "t"}, {label: "t"}}, 0},
		"a label that is taken again": {[]made{{age: old, label: "t"}, {}, {label: "t"}}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			var all, left []string
			for _, m := range c.history {
				all = append(all, turnsDir+"/"+s.nextTurn(&transaction{
					label: m.label, time: time.Now().Add(-m.age).UnixNano(), steps: []step{{before: file{mode: 0o100644, size: m.size}}},
				}))
				plant(t, s, all[len(all)-1], turnV1)
			}
			must(t, s.prune())
			for _, r := range slices.Concat(s.turns()...) {
				left = append(left, r.name)
			}
			if !slices.Equal(left, all[c.pruned:]) {
				t.Errorf("left %q, want %q", left, all[c.pruned:])
			}
		})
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
