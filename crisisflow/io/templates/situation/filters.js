// Adds paging, filters and map labels. Without this script, the page shows every item.
"use strict";

const ITEMS_PER_CLICK = 24;
const LABEL_GAP = 3;
const CLUSTER_DISTANCE = 22;
const selectAll = (selector, root = document) => [...root.querySelectorAll(selector)];
const formatNumber = (number) => number.toLocaleString("en");
const normalizeText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

class PagedList {
  constructor(root, onRender) {
    this.items = [...root.querySelector(".items").children];
    this.paging = root.querySelector(".paging");
    this.pageSize = Number(root.dataset.pageSize);
    this.onRender = onRender;
    this.paging.addEventListener("click", ({ target }) => {
      if (target.dataset.action) this.showMore(target.dataset.action === "all");
    });
    this.filterItems(() => true);
  }

  filterItems(predicate) {
    this.matches = this.items.filter(predicate);
    this.visibleCount = Math.min(this.pageSize, this.matches.length);
    this.renderItems();
  }

  showMore(showsAll) {
    const firstNewItem = this.matches[this.visibleCount];
    const limit = showsAll ? Infinity : this.visibleCount + ITEMS_PER_CLICK;
    this.visibleCount = Math.min(limit, this.matches.length);
    this.renderItems();
    firstNewItem.tabIndex = -1;
    firstNewItem.focus({ preventScroll: true });
  }

  renderItems() {
    const visibleItems = new Set(this.matches.slice(0, this.visibleCount));
    for (const item of this.items) item.hidden = !visibleItems.has(item);
    const hiddenCount = this.matches.length - this.visibleCount;
    const [moreButton, allButton] = this.paging.children;
    this.paging.hidden = hiddenCount === 0;
    moreButton.textContent = `Show ${Math.min(hiddenCount, ITEMS_PER_CLICK)} more`;
    allButton.textContent = `Show all ${formatNumber(this.matches.length)}`;
    allButton.hidden = hiddenCount <= ITEMS_PER_CLICK;
    this.onRender?.(this);
  }
}

const form = document.getElementById("filters");
const getFilter = (name) => form?.elements[name]?.value.trim() ?? "";
const getSelectedPlaces = () => getFilter("place").split(" "); // a cluster has several
const placeRows = new Map(selectAll("#places tr[data-place]").map((row) => [row.dataset.place, row]));

// The table counts more requests than the queue lists, so it is the source of every count.
function getRequestCount(place, aid) {
  return Number(placeRows.get(place)?.querySelector(`[data-aid="${aid}"]`).dataset.count ?? 0);
}

function renderStatus({ matches, visibleCount }) {
  const status = document.getElementById("status");
  const [aid, place, query] = ["aid", "place", "query"].map(getFilter);
  const filterNames = [
    aid && form.querySelector(":checked + span .name").textContent,
    place && form.elements.place.selectedOptions[0].text,
    query && `“${query}”`,
  ].filter(Boolean);
  const count = matches.length;
  const totalCount = getSelectedPlaces().reduce((sum, key) => sum + getRequestCount(key, aid), 0);
  const omittedCount = query ? 0 : totalCount - count;
  let text = `${count ? formatNumber(count) : "No"} ${status.dataset.noun}${count === 1 ? "" : "s"}`;
  if (visibleCount < count) text = `First ${formatNumber(visibleCount)} of ${text}`;
  if (filterNames.length) text += `: ${filterNames.join(", ")}`;
  if (omittedCount > 0) text += `. Another ${formatNumber(omittedCount)} did not fit on this page`;
  status.textContent = text;
  document.getElementById("reset").hidden = filterNames.length === 0;
}

// Converts the percentages of a marker or label to pixels, even if it is hidden.
function getPosition(element, bounds) {
  return {
    x: bounds.left + (bounds.width * parseFloat(element.getAttribute("x"))) / 100,
    y: bounds.top + (bounds.height * parseFloat(element.getAttribute("y"))) / 100,
  };
}

// Merges overlapping markers into the one with the most requests, so that no count is covered.
function clusterMarkers(markers, bounds) {
  const aid = getFilter("aid");
  const entries = markers.map((marker) => ({
    marker,
    places: [marker.dataset.place],
    count: getRequestCount(marker.dataset.place, aid),
    ...getPosition(marker, bounds),
  }));
  const clusters = [];
  for (const entry of entries.sort((left, right) => right.count - left.count)) {
    const cluster = entry.count && clusters.find(
      ({ x, y }) => Math.hypot(x - entry.x, y - entry.y) < CLUSTER_DISTANCE,
    );
    if (cluster) {
      cluster.places.push(...entry.places);
      cluster.count += entry.count;
    } else {
      clusters.push(entry);
    }
  }
  return clusters;
}

function renderMap() {
  const view = document.querySelector(".view:not([hidden])");
  if (!view) return;
  const markers = selectAll(".marker", view);
  const bounds = view.querySelector(".map").getBoundingClientRect();
  const clusters = clusterMarkers(markers, bounds);
  const maxCount = Math.max(20, ...clusters.map(({ count }) => count));
  const selectedPlaces = getSelectedPlaces();
  for (const marker of markers) marker.setAttribute("hidden", "");
  for (const cluster of clusters) {
    const { marker, places, count } = cluster;
    const minRadius = 5 + 3 * String(count).length;
    cluster.radius = count ? Math.max(minRadius, 6 + 10 * Math.sqrt(count / maxCount)) : 3;
    marker.removeAttribute("hidden");
    marker.dataset.places = places.join(" ");
    marker.classList.toggle("empty", count === 0);
    marker.classList.toggle("selected", places.some((place) => selectedPlaces.includes(place)));
    marker.querySelector("circle").setAttribute("r", cluster.radius);
    marker.querySelector("text").textContent = count || "";
  }
  layOutLabels(view, bounds, new Map(clusters.map((cluster) => [cluster.places[0], cluster])));
}

// Labels are in order of importance. Each takes the first free side of its marker, or is hidden.
function layOutLabels(view, bounds, clustersByPlace) {
  const obstacles = selectAll(".marker:not(.empty) circle, .scale", view).map((element) =>
    element.getBoundingClientRect(),
  );
  const isFree = (box) =>
    box.left >= bounds.left && box.right <= bounds.right &&
    box.top >= bounds.top && box.bottom <= bounds.bottom &&
    !obstacles.some((other) =>
      box.left < other.right && box.right > other.left &&
      box.top < other.bottom && box.bottom > other.top);
  for (const label of selectAll(".label", view)) {
    const cluster = clustersByPlace.get(label.dataset.place);
    label.style.visibility = "hidden";
    if (label.dataset.place && !cluster) continue;
    const radius = cluster?.radius ?? 1;
    const mergedCount = cluster ? cluster.places.length - 1 : 0;
    if (cluster) label.querySelector("tspan").textContent = mergedCount ? ` +${mergedCount}` : "";
    label.classList.toggle("minor", radius <= 3);
    const text = label.querySelector("text");
    const { x, y, width, height } = text.getBBox();
    const { x: centerX, y: centerY } = getPosition(label, bounds);
    const distance = radius + LABEL_GAP;
    const box = [
      [distance, -height / 2],
      [-distance - width, -height / 2],
      [-width / 2, -distance - height],
      [-width / 2, distance],
    ].map(([left, top]) => new DOMRect(centerX + left, centerY + top, width, height)).find(isFree);
    if (!box) continue;
    label.style.visibility = "";
    text.style.transform = `translate(${box.left - centerX - x}px, ${box.top - centerY - y}px)`;
    obstacles.push(new DOMRect(box.x - LABEL_GAP, box.y, width + 2 * LABEL_GAP, height));
  }
}

function setUpFilters(queue) {
  const searchTexts = new Map(queue.items.map((item) => [item, normalizeText(item.textContent)]));
  const applyFilters = () => {
    const [aid, place, query] = ["aid", "place", "query"].map(getFilter);
    const places = getSelectedPlaces();
    const terms = normalizeText(query).split(/\s+/);
    queue.filterItems((item) =>
      (!aid || item.dataset.aid.split(" ").includes(aid)) &&
      (!place || places.includes(item.dataset.place)) &&
      terms.every((term) => searchTexts.get(item).includes(term)));
    for (const [key, row] of placeRows) row.classList.toggle("selected", key !== "" && places.includes(key));
    renderMap();
  };
  const selectPlace = (place) => {
    const clusterOption = document.getElementById("cluster");
    const [firstPlace, ...otherPlaces] = place.split(" ");
    clusterOption.value = otherPlaces.length ? place : "-";
    clusterOption.text = `${placeRows.get(firstPlace).querySelector("button").textContent} and nearby`;
    form.elements.place.value = place;
    applyFilters();
    form.elements.place.focus({ preventScroll: true });
    document.getElementById("queue").scrollIntoView({ block: "start" });
  };
  form.hidden = false;
  form.addEventListener("input", applyFilters);
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("reset", () => {
    form.elements[0].focus();
    setTimeout(applyFilters); // the fields are reset after this event
  });
  document.addEventListener("click", ({ target }) => {
    const place = target.closest(".marker:not(.empty)")?.dataset.places;
    if (place) selectPlace(place === getFilter("place") ? "" : place);
    if (target.matches("#places th button")) selectPlace(target.value);
  });
}

function setUpZoom(control) {
  control.hidden = false;
  control.addEventListener("change", ({ target }) => {
    selectAll(".view").forEach((view, index) => (view.hidden = index !== Number(target.value)));
    renderMap();
  });
}

for (const root of selectAll("[data-page-size]")) {
  if (root.closest("#queue")) setUpFilters(new PagedList(root, renderStatus));
  else new PagedList(root);
}
selectAll("#zoom").forEach(setUpZoom);
renderMap();
addEventListener("resize", renderMap);
