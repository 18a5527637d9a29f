package testenv

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFreeAddressesDiffer(t *testing.T) {
	seen := make(map[string]bool)
	for range 1000 {
		address := FreeAddress(t)
		require.False(t, seen[address], address)
		seen[address] = true
	}
}
