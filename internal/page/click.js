var f = document.getElementById("robots-form");
// The first request sets the cookie, and the second learns whether it held. A reload
// then keeps the URL and the history. If anything fails, the form is sent as it is.
function send(step, then) {
	var x = new XMLHttpRequest();
	x.open("POST", location.href.split("#")[0]);
	x.setRequestHeader("Content-Type", "application/x-www-form-urlencoded");
	x.setRequestHeader("Robots-Referer", document.referrer);
	x.onreadystatechange = function () {
		if (x.readyState == 4) x.status == 204 ? then() : f.submit();
	};
	x.send("robots_continue=" + step);
}
f.onsubmit = function () {
	send(2, function () {
		send(3, function () { location.reload(); });
	});
	return false;
};
