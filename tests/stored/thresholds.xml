<?xml version="1.0" encoding="utf-8"?>
<labels xmlns="http://mulan.sourceforge.net/labels">
  <label name="y0"></label>
  <label name="y1"></label>
</labels>
