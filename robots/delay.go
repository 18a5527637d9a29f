package robots

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// longestDelay keeps arithmetic on a delay far from overflow.
const longestDelay = 365 * 24 * time.Hour

// parseDelay reads the value of a Crawl-delay line: seconds, with a decimal
// point or comma, and perhaps the unit.
func parseDelay(value string) (time.Duration, bool) {
	unit := strings.TrimLeft(value, "0123456789.,")
	number := value[:len(value)-len(unit)]
	switch lower(trim(unit)) {
	case "", "s", "sec", "secs", "second", "seconds":
	default:
		return 0, false
	}
	// "1,000" is a thousand in some countries and one in others.
	if whole, fraction, ok := strings.Cut(number, ","); ok && len(fraction) == 3 && strings.Trim(whole, "0") != "" {
		return 0, false
	}
	seconds, err := strconv.ParseFloat(strings.Replace(number, ",", ".", 1), 64)
	if err != nil {
		return 0, false
	}
	return time.Duration(math.Round(min(seconds, longestDelay.Seconds()) * float64(time.Second))), true
}
