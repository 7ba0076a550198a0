//go:build cgo

package main

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"

	libseccomp "github.com/seccomp/libseccomp-golang"

	"github.com/cordon/cordon/internal/seccomp/policy"
)

// generate writes every built-in program under dir, and the numbers of the calls
// that the policy names, with which tests check the programs without libseccomp.
func generate(dir string) error {
	table := map[string]map[string]uint32{}
	for goarch, abis := range policy.ABIs {
		var named []rule
		for _, source := range slices.Concat(policy.Filters(), policy.Fakes()) {
			f := fromPolicy(source, abis)
			named = append(named, f.rules...)
			program, err := f.compile()
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(dir, "programs", source.Name+"_"+goarch+".bpf"),
				program, 0o644); err != nil {
				return err
			}
		}
		for _, abi := range abis {
			var err error
			if table[abi.Name], err = numbers(abi, named); err != nil {
				return err
			}
		}
	}
	text, err := json.MarshalIndent(table, "", "\t")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "testdata", "numbers.json"), append(text, '\n'), 0o644)
}

func fromPolicy(source policy.Filter, abis []policy.ABI) filter {
	f := filter{abis: abis, fallback: libseccomp.ActAllow, lastKnown: map[string]uint32{}}
	for _, abi := range abis {
		// A fake refuses nothing: that is for the filter beneath it.
		if source.Rules[0].Errno != 0 {
			f.lastKnown[abi.Name] = abi.Numbers.First + policy.LastKnown
		}
	}
	for _, r := range source.Rules {
		action := libseccomp.ActErrno.SetReturnCode(int16(r.Errno))
		for _, call := range r.Calls {
			if r.When.Match == policy.Always {
				f.rules = append(f.rules, rule{call, action, nil})
			}
			for _, condition := range alternatives(r.When) {
				f.rules = append(f.rules, rule{call, action, []libseccomp.ScmpCondition{condition}})
			}
		}
	}
	return f
}

// alternatives spells c as comparisons of which any one suffices, because a
// libseccomp rule can test an argument only once.
func alternatives(c policy.Condition) []libseccomp.ScmpCondition {
	var values []uint64
	for _, constant := range c.Values {
		values = append(values, uint64(constant.Value))
	}
	var out []libseccomp.ScmpCondition
	add := func(op libseccomp.ScmpCompareOp, a, b uint64) {
		out = append(out, libseccomp.ScmpCondition{Argument: c.Arg, Op: op, Operand1: a, Operand2: b})
	}
	switch c.Match {
	case policy.OneOf:
		for _, value := range values {
			add(libseccomp.CompareMaskedEqual, math.MaxUint32, value)
		}
	case policy.AnyBit:
		for _, bit := range values {
			add(libseccomp.CompareMaskedEqual, bit, bit)
		}
	case policy.NoneOf:
		highest := slices.Max(values)
		add(libseccomp.CompareGreater, highest, 0)
		for value := range highest {
			if !slices.Contains(values, value) {
				add(libseccomp.CompareEqual, value, 0)
			}
		}
	}
	return out
}
