// A click on a frame gives it the whole width.
const flames = document.querySelector(".flames");
const frames = Array.from(flames.querySelectorAll("svg"), (element) => ({
	element,
	x: Number(element.getAttribute("x")),
	width: Number(element.getAttribute("width")),
}));
const whole = flames.viewBox.baseVal.width;

function zoom(chosen) {
	const scale = whole / chosen.width;

	for (const frame of frames) {
		const left = Math.max(0, (frame.x - chosen.x) * scale);
		const right = Math.min(whole, (frame.x + frame.width - chosen.x) * scale);

		frame.element.setAttribute("x", left);
		frame.element.setAttribute("width", Math.max(0, right - left));
	}
}

for (const frame of frames)
	frame.element.addEventListener("click", () => zoom(frame));
