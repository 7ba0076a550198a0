package plan

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/profiles"
)

// RulesForGiven returns the variable rules of a command to which a program gives the variables env in place of its own.
// A home or an image drops a caller's variables, and keeps these as any other sandbox would.
// If they include all of own, they were inherited and not chosen, so it keeps only what they add or change.
func RulesForGiven(profile *profiles.Profile, env, own []string) []profiles.EnvRule {
	if profile.Home == "" && profile.Image == "" {
		return profile.Env
	}
	inherited := !slices.ContainsFunc(own, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		_, given := lookupEnv(env, name)
		return !given
	})
	users := envPolicy{callerEnv: env}
	users.envRules = slices.DeleteFunc(slices.Clone(profile.Env), func(r profiles.EnvRule) bool { return r.Origin.IsBuiltIn() })
	rules := slices.Clone(profile.Env)
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		isOwn := slices.Contains(own, variable)
		if isOwn && inherited || strings.ContainsAny(name, `*?[\`) || !users.judgeVariable(name, value).kept {
			continue
		}
		// Layer 0 gives way to what the home sets, so the caller's own HOME and PATH do not break it.
		origin := profiles.Origin{Source: "Cmd.Env"}
		if !isOwn {
			origin.Layer = 1
		}
		rules = append(rules, profiles.EnvRule{Kind: profiles.EnvKeep, Name: name, Origin: origin})
	}
	return rules
}
