package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/netns"
	"github.com/cordon/cordon/profiles"
)

// VariableState says what becomes of a variable.
type VariableState string

// The states.
const (
	// VariableKept has the caller's value, and VariableSet one from the profile or from cordon.
	VariableKept VariableState = "kept"
	VariableSet  VariableState = "set"
	// VariableDropped is the caller's alone, and VariableUnset nobody's.
	VariableDropped VariableState = "dropped"
	VariableUnset   VariableState = "unset"
)

// VariableVerdict says whether the command gets a variable, and why. It never holds the value.
type VariableVerdict struct {
	Name  string
	State VariableState
	// Reason is the deciding rule, or why the variable looks like a secret.
	Reason string
	// Secret says that cordon guessed, and no rule dropped it.
	Secret bool
	// Fix passes a dropped variable in. It is empty if no flag would.
	Fix profiles.Fix
}

// DroppedVariable is the verdict on one of the caller's variables that the command does not get.
type DroppedVariable = VariableVerdict

// DroppedVariables lists, by name, what the command lacks of the variables that the plan was made for.
// It leaves out the empty ones.
func (p *Plan) DroppedVariables() (dropped []DroppedVariable) {
	var names []string
	for _, variable := range p.callerEnv {
		if name, value, _ := strings.Cut(variable, "="); name != "" && value != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if v := p.DecideVariable(name); v.State == VariableDropped {
			dropped = append(dropped, v)
		}
	}
	return dropped
}

// DecideVariable says what becomes of a variable. It does not know the proxy variables of the loopback route.
func (p *Plan) DecideVariable(name string) VariableVerdict {
	given, callerHas := lookupEnv(p.callerEnv, name)
	got, commandHas := lookupEnv(p.Env, name)
	d := p.judgeVariable(name, given)
	v := VariableVerdict{Name: name, State: VariableSet}
	setter, secret := p.ruleThatSets(name, got), p.givenProfile.Secret(name)
	switch {
	case secret != nil && secret.Bound():
		v.Reason = "it is a stand-in for a secret, whose value goes only to " + strings.Join(secret.HostNames(), ", ")
	case secret != nil:
		v.Reason = "it is a secret that the run is given"
	case commandHas && setter != nil:
		v.Reason = describeEnvRule(setter)
	case commandHas && callerHas && d.kept && got == given:
		v.State, v.Reason = VariableKept, p.whyKept(d)
	case commandHas && (d.secret == "" || got != "" && got != gitPlaceholder):
		v.Reason = "cordon sets it"
	case !callerHas:
		v.State, v.Reason = VariableUnset, "it is not in the caller's environment"
	default:
		v.State, v.Secret, v.Fix = VariableDropped, d.secret != "", profiles.Fix{{Name: "env", Value: name}}
		switch {
		case v.Secret:
			v.Reason = d.secret
		case !d.kept:
			v.Reason = describeEnvRule(d.rule)
		case netns.IsProxyVariable(name):
			v.Reason = "the proxy that it is about, and its password, stay outside the sandbox"
		case p.givenProfile.Image != "" && isLocaleVariable(name):
			v.Reason = "an image has few locales"
		default:
			v.Reason, v.Fix = "cordon has a setting of its own in its place", nil
		}
	}
	return v
}

func (p *envPolicy) ruleThatSets(name, value string) *profiles.EnvRule {
	for _, r := range slices.Backward(p.envRules) {
		if r.Kind == profiles.EnvSet && r.Name == name && r.Value == value {
			return &r
		}
	}
	return nil
}

func (p *envPolicy) whyKept(d envDecision) string {
	switch {
	case d.rule != nil:
		return describeEnvRule(d.rule)
	case p.keepsSecrets:
		return "the promise credentials is waived"
	}
	return "no rule drops it, and it does not look like a secret"
}

func describeEnvRule(r *profiles.EnvRule) string {
	return "env." + string(r.Kind) + " " + r.Name + " (" + cmp.Or(r.Origin.String(), "a home or an image") + ")"
}
