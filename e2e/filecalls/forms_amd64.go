//go:build e2e

package main

var narrowForms []form
